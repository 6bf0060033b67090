"""What a plan's `schedule` asks for: reports, re-audits and the daily probe."""
