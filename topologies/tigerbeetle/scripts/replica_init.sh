#!/bin/sh
# {% if groups.replica | length > 6 %}{{ throw(message="TigerBeetle has at most six replicas") }}{% endif %}
set -eu
# The official image has the program at /tigerbeetle.
PATH=$PATH:/
name="{{ service.name }}"
file=/data/replica.tigerbeetle
log=/var/log/replica/tigerbeetle.log
exec >>"$log" 2>&1

# TigerBeetle takes no host names, and a rehearsal may move the subnet. So each peer's address is
# this one's with another last byte.
network=$(sed -n "s/\\.[0-9]*[[:space:]].*$name\$//p" /etc/hosts | sed 1q)
addresses=
# {% for peer in groups.replica %}
addresses=${addresses:+$addresses,}$network.'{{ peer.address | split(pat=".") | last }}':3000
# {% endfor %}

set -- --cluster=0 --development "--replica={{ service.index - 1 }}" "--replica-count={{ groups.replica | length }}"
if [ ! -e /tmp/formatted ] && [ ! -e $file ]; then
  tigerbeetle format "$@" $file.new && mv $file.new $file
elif [ ! -e $file ]; then
  # Formatting it again would let this replica forget what it promised.
  rm -f $file.new
  tigerbeetle recover "$@" --addresses="$addresses" $file.new && mv $file.new $file
fi
touch /tmp/formatted

# For the workload, which checks the version and follows the roles.
tigerbeetle version >"/reports/$name.version"
echo "$name recovering" >"/reports/$name.role"
tail -n 0 -f "$log" | while read -r line; do
  case $line in
  *transition_to_normal*) echo "$name ${line##* }" >"/reports/$name.role" ;;
  *transition_to_view_change*) echo "$name electing" >"/reports/$name.role" ;;
  esac
done &

set --
# {% for word in service.command %}{{ "\nset -- \"$@\" " ~ (word | quote) }}{% endfor %}
exec tigerbeetle start --addresses="$addresses" "$@" $file
