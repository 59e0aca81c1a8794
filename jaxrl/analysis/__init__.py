"""Questions asked of finished runs: scores elsewhere, comparisons, diagnoses, pictures and exports."""
