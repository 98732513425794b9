"""What people are asked at each gate, and how their answers become one decision."""
