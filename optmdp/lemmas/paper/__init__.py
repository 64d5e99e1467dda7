"""The statements of Liu, Wei and Zimmert, each as a `Lemma`. `catalogue` has their numbers."""
