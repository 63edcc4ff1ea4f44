"""How well a model does on data, and how two models differ."""
