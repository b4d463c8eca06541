"""Robot files: URDF and MJCF, read into one plain form."""
