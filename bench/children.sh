# children.sh COUNT: runs so many short processes of several kinds, as a build or a test suite does.
i=0
while [ $((i += 5)) -le "$1" ]; do
    /bin/true
    echo "$i" | /bin/sed s/1/one/ > /dev/null
    /bin/sh -c "/bin/cat $0" > /dev/null
done
