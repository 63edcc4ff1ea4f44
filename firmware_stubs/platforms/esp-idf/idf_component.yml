description: Runs neural networks that tosa-deploy has compiled.
version: "@VERSION@"
license: Apache-2.0
dependencies:
  idf: ">=5.0"
