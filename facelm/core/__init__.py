"""What everything else speaks in: geometry, schemes, records, settings, errors and the image pyramid."""
