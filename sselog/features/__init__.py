"""Side features. They observe the recording, which imports none of them."""
