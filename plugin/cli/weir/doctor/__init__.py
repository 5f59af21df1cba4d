"""weir doctor: a module for each area that it checks. docs/guide/doctor.md lists the findings."""
