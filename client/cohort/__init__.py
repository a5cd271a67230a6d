"""From harmonized columns to the study's cohort: one row a patient, the formulas, and then the rules."""
