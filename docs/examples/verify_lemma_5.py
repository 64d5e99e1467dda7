"""Is EstOM feasible on RiverSwim, and how far could the radius in (9) shrink?"""

from optmdp.lemmas import verify

(report,) = verify(5, mdp="riverswim:states=4,horizon=5", solver="highs", trials=3)
print(report)
print(f"The radius is {1 / report.ratio:,.0f} times what these trials needed.")

(shrunk,) = verify(5, mdp="riverswim:states=4,horizon=5", trials=3, scale=report.ratio / 10)
print(f"At a tenth of what they needed, the verdict is {shrunk.verdict}: {shrunk.command}")
