"""Clustering into a given number of groups around centres or medoids."""
