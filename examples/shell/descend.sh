# Gradient descent on (x - 1000)^2, in whole numbers. Usage: descend.sh PERCENT EPOCHS
x=0
epoch=0
while [ "$epoch" -lt "$2" ]; do
  epoch=$((epoch + 1))
  x=$((x - $1 * 2 * (x - 1000) / 100))
  echo "epoch=$epoch loss=$(((x - 1000) * (x - 1000)))"
done
echo "$x" >x.txt
