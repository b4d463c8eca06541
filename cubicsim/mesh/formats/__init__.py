"""One reader a mesh format: bytes in, a Mesh or a SceneError out."""
