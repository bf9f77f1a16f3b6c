"""The statistics: typed columns in, a Result out."""
