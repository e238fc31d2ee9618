"""Receive DICOM images, and send a report for each."""
