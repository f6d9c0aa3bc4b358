"""From blocks to variances and scatter matrices."""
