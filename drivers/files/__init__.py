"""Records and tables in the formats that instruments and spreadsheets write."""
