"""The parts that the learners share. A plug-in may use them too."""
