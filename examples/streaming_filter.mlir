// A streaming low-pass filter over four sensor channels, with a peak detector.
// Each invocation takes one new sample; the three before it live in `history`.
module {
  tosa.variable @history = dense<0> : tensor<1x3x1x4xi8> {tosa.uid = 7 : i32}
  tosa.variable @peak = dense<-128> : tensor<1x1x1x4xi8> {tosa.uid = 8 : i32}

  func.func @main(%sample: tensor<1x1x1x4xi8> {tosa.tensor_name = "sample"})
      -> (tensor<1x1x1x4xi8> {tosa.tensor_name = "smoothed"}, tensor<1x1x1x4xi8> {tosa.tensor_name = "peak_so_far"}) {
    %zero = "tosa.const"() <{values = dense<0> : tensor<1xi8>}> : () -> tensor<1xi8>
    %zero32 = "tosa.const"() <{values = dense<0> : tensor<1xi32>}> : () -> tensor<1xi32>
    %taps = "tosa.const"() <{values = dense<[[[[1], [1], [1], [1]]], [[[3], [3], [3], [3]]], [[[3], [3], [3], [3]]], [[[1], [1], [1], [1]]]]> : tensor<4x1x4x1xi8>}> : () -> tensor<4x1x4x1xi8>
    // The taps sum to 8, and 2^30 / 2^33 divides by 8.
    %multiplier = "tosa.const"() <{values = dense<1073741824> : tensor<1xi32>}> : () -> tensor<1xi32>
    %shift = "tosa.const"() <{values = dense<33> : tensor<1xi8>}> : () -> tensor<1xi8>
    %start = tosa.const_shape {values = dense<[0, 1, 0, 0]> : tensor<4xindex>} : () -> !tosa.shape<4>
    %size = tosa.const_shape {values = dense<[1, 3, 1, 4]> : tensor<4xindex>} : () -> !tosa.shape<4>

    %past = tosa.variable_read @history : tensor<1x3x1x4xi8>
    %window = tosa.concat %past, %sample {axis = 1 : i32} : (tensor<1x3x1x4xi8>, tensor<1x1x1x4xi8>) -> tensor<1x4x1x4xi8>
    %newest = tosa.slice %window, %start, %size : (tensor<1x4x1x4xi8>, !tosa.shape<4>, !tosa.shape<4>) -> tensor<1x3x1x4xi8>
    tosa.variable_write @history, %newest : tensor<1x3x1x4xi8>

    %sum = tosa.depthwise_conv2d %window, %taps, %zero32, %zero, %zero {acc_type = i32, dilation = array<i64: 1, 1>, pad = array<i64: 0, 0, 0, 0>, stride = array<i64: 1, 1>} : (tensor<1x4x1x4xi8>, tensor<4x1x4x1xi8>, tensor<1xi32>, tensor<1xi8>, tensor<1xi8>) -> tensor<1x1x1x4xi32> loc("low_pass")
    %smoothed = tosa.rescale %sum, %multiplier, %shift, %zero32, %zero {input_unsigned = false, output_unsigned = false, per_channel = false, rounding_mode = SINGLE_ROUND, scale32 = true} : (tensor<1x1x1x4xi32>, tensor<1xi32>, tensor<1xi8>, tensor<1xi32>, tensor<1xi8>) -> tensor<1x1x1x4xi8> loc("low_pass")

    %old_peak = tosa.variable_read @peak : tensor<1x1x1x4xi8>
    %old32 = tosa.cast %old_peak : (tensor<1x1x1x4xi8>) -> tensor<1x1x1x4xi32>
    %new32 = tosa.cast %smoothed : (tensor<1x1x1x4xi8>) -> tensor<1x1x1x4xi32>
    %max32 = tosa.maximum %old32, %new32 : (tensor<1x1x1x4xi32>, tensor<1x1x1x4xi32>) -> tensor<1x1x1x4xi32> loc("peak_detector")
    %peak = tosa.cast %max32 : (tensor<1x1x1x4xi32>) -> tensor<1x1x1x4xi8>
    tosa.variable_write @peak, %peak : tensor<1x1x1x4xi8>

    return %smoothed, %peak : tensor<1x1x1x4xi8>, tensor<1x1x1x4xi8>
  }
}
