"""Self-contained HTML pages and spreadsheets meant for people. Users' text stays text in both."""
