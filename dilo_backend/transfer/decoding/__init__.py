"""From the source's motion to the target's, by way of DiLO's deformation code."""
