"""The figures behind a report. Start at `report_data.build_report`."""
