"""What `impactd check` measures on a rig that has no model yet."""
