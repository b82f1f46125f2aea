// Two devices gain nothing by summing a half each. Each reads the other's operand where it lies, and the update that
// follows shares the kernel.
// CHECK plan has 1 `Exchange`
// CHECK plan has `gather{*}lends: true` then `kernel` then `Result(0), 400000 bytes`
module attributes {mhlo.num_replicas = 2} {
  func.func @main(%weights: tensor<100000xf32>, %gradient: tensor<100000xf32>) -> tensor<100000xf32> {
    %sum = "stablehlo.all_reduce"(%gradient) ({
      ^bb0(%a: tensor<f32>, %b: tensor<f32>):
        %c = stablehlo.add %a, %b : tensor<f32>
        stablehlo.return %c : tensor<f32>
    }) : (tensor<100000xf32>) -> tensor<100000xf32>
    %updated = stablehlo.subtract %weights, %sum : tensor<100000xf32>
    return %updated : tensor<100000xf32>
  }
}
