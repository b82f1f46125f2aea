// The rows of the wide operand are too short for many tiles, so K is cut as well, and a second kernel adds the pieces.
// CHECK plan has 2 `tiles, about`
// CHECK plan has `kernel 0, 24 tiles`
func.func @main(%arg0: tensor<1x768xf32>, %arg1: tensor<768x768xf32>) -> tensor<1x768xf32> {
  %0 = stablehlo.dot_general %arg0, %arg1, contracting_dims = [1] x [0], precision = [DEFAULT, DEFAULT] : (tensor<1x768xf32>, tensor<768x768xf32>) -> tensor<1x768xf32>
  return %0 : tensor<1x768xf32>
}
