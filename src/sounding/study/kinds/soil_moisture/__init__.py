"""Studies of kind "soil-moisture"."""
