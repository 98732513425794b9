"""The mmir recipe: masked captions with entity images, which must retrieve the original photo."""

RECIPE = "mmir"
