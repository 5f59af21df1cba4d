"""weir doctor: a module for each area that it checks. docs/doctor.md lists the findings."""
