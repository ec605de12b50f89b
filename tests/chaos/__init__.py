"""Random faults on real servers under load. tests/README.md describes the method."""
