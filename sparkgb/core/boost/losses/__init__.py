"""The losses. Each owns its base score, its step, its largest leaf, its labels and its Params."""
