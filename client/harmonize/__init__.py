"""From a site's own table to the study's columns, units and levels."""
