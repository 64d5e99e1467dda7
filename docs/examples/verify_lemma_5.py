"""Is EstOM feasible on RiverSwim, and how far could the radius in (9) shrink?"""

from optmdp.lemmas import verify

(report,) = verify(5, mdp="riverswim:states=4,horizon=5", solver="highs", trials=3)
print(report)
print(f"The radius is {1 / report.ratio:,.0f} times what these trials needed.")

scale = report.ratio / 10
(shrunk,) = verify(5, mdp="riverswim:states=4,horizon=5", trials=3, scale=scale, search=0)
print(f"At a tenth of what they needed, the verdict is {shrunk.verdict}: {shrunk.command}")
