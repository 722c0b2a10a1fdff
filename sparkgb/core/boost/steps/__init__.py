"""How far a round goes along its trees."""
