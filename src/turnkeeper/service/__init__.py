"""The one door to turns and sessions. Interfaces and features come through it, each as a `Principal`."""
