// The attribute's one byte is the threshold.
func.func @main(%samples: tensor<2x8xi8>) -> tensor<2xi32> {
  %counts = tosa.custom %samples {domain_name = "example", operator_name = "count_above", implementation_attrs = "\0A"}
      : (tensor<2x8xi8>) -> tensor<2xi32>
  return %counts : tensor<2xi32>
}
