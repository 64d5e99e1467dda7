"""The hunt for a lemma's worst case, by steering the lemma's own random draws.

laws       each of the generator's distributions, as a function of standard normals
generator  a generator that takes those normals, the latents, from a tape
cases      one run of a lemma's trial on a tape
moves      the changes to a tape that a climb tries
climb      the climb towards the worst ratio
rounding   whether a violation is real, or could be rounding
hunt       all of this for one lemma
"""
