mkdir -p dist seen
for f in a b; do cmp -s src/$f seen/$f || { cp src/$f dist/$f; cp src/$f seen/$f; }; done
