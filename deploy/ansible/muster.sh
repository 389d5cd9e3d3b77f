#!/bin/sh
# Ansible's dynamic inventory: ansible-inventory -i muster.sh --graph
# Add -l, --group-by or --network to the line below. The answer holds each host's variables, so Ansible
# asks only with --list.
exec muster export ansible
