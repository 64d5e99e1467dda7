"""The linear algebra that models, MDPs and learners share."""
