"""The window's widgets, in Dear ImGui. Importing one imports polyscope."""
