"""Glaucoma analysis of colour fundus photographs."""
