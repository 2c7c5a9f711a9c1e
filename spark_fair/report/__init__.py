"""What every page shares: number formats, tables, charts and templates."""
