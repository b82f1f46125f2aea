module @concatenate {
  func.func public @main(%arg0: tensor<2x7xi1>, %arg1: tensor<2x5xi1>) -> (tensor<2x12xi1>) {
    %0 = stablehlo.concatenate %arg0, %arg1, dim = 1 : (tensor<2x7xi1>, tensor<2x5xi1>) -> tensor<2x12xi1>
    return %0 : tensor<2x12xi1>
  }
}

// -----

module @broadcast_in_dim {
  func.func public @main(%arg0: tensor<2x7xi1>) -> (tensor<3x2x5x7x2xi1>) {
    %0 = stablehlo.broadcast_in_dim %arg0, dims = [1, 3] : (tensor<2x7xi1>) -> tensor<3x2x5x7x2xi1>
    return %0 : tensor<3x2x5x7x2xi1>
  }
}

// -----

module @iota {
  func.func public @main() -> (tensor<10xf32>) {
    %0 = stablehlo.iota dim = 0 : tensor<10xf32>
    return %0 : tensor<10xf32>
  }
}

// -----

module @pad {
  func.func public @main(%arg0: tensor<2x7xi32>) -> (tensor<11x52xi32>) {
    %0 = stablehlo.constant dense<0> : tensor<i32>
    %1 = stablehlo.pad %arg0, %0, low = [2, 4], high = [3, 5], interior = [4, 6] : (tensor<2x7xi32>, tensor<i32>) -> tensor<11x52xi32>
    return %1 : tensor<11x52xi32>
  }
}

// -----

module @sum {
  func.func public @main(%arg0: tensor<2x3x7xi32>) -> (tensor<3xi32>) {
    %0 = stablehlo.constant dense<0> : tensor<i32>
    %1 = stablehlo.reduce(%arg0 init: %0) applies stablehlo.add across dimensions = [0, 2] : (tensor<2x3x7xi32>, tensor<i32>) -> tensor<3xi32>
    return %1 : tensor<3xi32>
  }
}

// -----

module @reshape {
  func.func public @main(%arg0: tensor<2x3x7xi32>) -> (tensor<42xi32>) {
    %0 = stablehlo.reshape %arg0 : (tensor<2x3x7xi32>) -> tensor<42xi32>
    return %0 : tensor<42xi32>
  }
}

// -----

module @reverse {
  func.func public @main(%arg0: tensor<2x7xi32>) -> (tensor<2x7xi32>) {
    %0 = stablehlo.reverse %arg0, dims = [0, 1] : tensor<2x7xi32>
    return %0 : tensor<2x7xi32>
  }
}

// -----

module @select {
  func.func public @main(%arg0: tensor<2x7xi1>, %arg1: tensor<2x7xi32>, %arg2: tensor<2x7xi32>) -> (tensor<2x7xi32>) {
    %0 = stablehlo.select %arg0, %arg1, %arg2 : tensor<2x7xi1>, tensor<2x7xi32>
    return %0 : tensor<2x7xi32>
  }
}

// -----

module @sort {
  func.func public @main(%arg0: tensor<2x7xi32>) -> (tensor<2x7xi32>) {
    %0 = "stablehlo.sort"(%arg0) <{dimension = 1 : i64, is_stable = true}> ({
    ^bb0(%arg1: tensor<i32>, %arg2: tensor<i32>):
      %1 = stablehlo.compare LT, %arg1, %arg2 : (tensor<i32>, tensor<i32>) -> tensor<i1>
      stablehlo.return %1 : tensor<i1>
    }) : (tensor<2x7xi32>) -> tensor<2x7xi32>
    return %0 : tensor<2x7xi32>
  }
}

// -----

module @squeeze {
  func.func public @main(%arg0: tensor<2x1x7xi32>) -> (tensor<2x7xi32>) {
    %0 = stablehlo.reshape %arg0 : (tensor<2x1x7xi32>) -> tensor<2x7xi32>
    return %0 : tensor<2x7xi32>
  }
}

// -----

module @top_k {
  func.func public @main(%arg0: tensor<2x7xi32>) -> (tensor<2x7xi32>, tensor<2x7xi32>) {
    %0:2 = chlo.top_k(%arg0, k = 7) : tensor<2x7xi32> -> (tensor<2x7xi32>, tensor<2x7xi32>)
    return %0#0, %0#1 : tensor<2x7xi32>, tensor<2x7xi32>
  }
}

// -----

module @transpose {
  func.func public @main(%arg0: tensor<2x7xi32>) -> (tensor<7x2xi32>) {
    %0 = stablehlo.transpose %arg0, dims = [1, 0] : (tensor<2x7xi32>) -> tensor<7x2xi32>
    return %0 : tensor<7x2xi32>
  }
}
