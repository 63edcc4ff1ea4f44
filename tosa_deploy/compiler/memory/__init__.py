"""When each tensor is needed, where it goes in the arena, and the proof that this is sound."""
