"""Changes what the sensor feels, and sees whether the frames follow."""
