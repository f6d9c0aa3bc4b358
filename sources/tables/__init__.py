"""Arguments whose rows can be read in any order: arrays and frames of each library."""
