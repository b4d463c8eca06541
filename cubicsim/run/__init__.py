"""Running a scene: the driver, and the engine as the host sees it."""
