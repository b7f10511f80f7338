"""What any program needs: errors, limits, files, worker pools and an on-disk array store."""
