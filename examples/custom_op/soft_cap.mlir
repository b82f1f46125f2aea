// The values of soft_cap(x, gain=2, limit=3), and the gradient of the sum of their squares.
func.func @main(%x: tensor<5xf32>) -> (tensor<5xf32>, tensor<5xf32>) {
  %y = stablehlo.custom_call @SoftCap(%x) {
    api_version = 4 : i32, backend_config = {gain = 2.0 : f32, limit = 3.0 : f32}
  } : (tensor<5xf32>) -> tensor<5xf32>
  %dy = stablehlo.add %y, %y : tensor<5xf32>
  %dx = stablehlo.custom_call @SoftCapGradient(%y, %dy) {
    api_version = 4 : i32, backend_config = {gain = 2.0 : f32, limit = 3.0 : f32}
  } : (tensor<5xf32>, tensor<5xf32>) -> tensor<5xf32>
  return %y, %dx : tensor<5xf32>, tensor<5xf32>
}
