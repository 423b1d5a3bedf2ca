# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# Real clients meet faults on the Soft-RoCE rig. Each case_NAME takes a rig that
# is up, and sets 'outcome' to what it saw, or fails if it could not stage the
# fault. None of them knows whether the module or the C code serves.
# shellcheck disable=SC2034 # The caller reads 'outcome'.

# Counts the switch's log lines that match.
logged() {
	grep -Ec "$1" "$SOFTROCE/log" || true
}

has_logged() {
	grep -Eq "$1" "$SOFTROCE/log"
}

# Ends those of this case's programs that the fault left waiting.
end_programs() {
	kill -KILL "$@" 2>/dev/null
	wait "$@" 2>/dev/null
	return 0
}

# Sets 'outcome' by the end of the rping client with this pid.
await_rping() {
	if wait "$1"; then outcome=connects; else outcome=fails; fi
}

case_lossy_cmtime() {
	local connections=10000 server
	local cmtime=(env LD_PRELOAD=/tmp/libsleepy_yield.so cmtime -c "$connections")

	cp /project/build/cargo/release/libsleepy_yield.so /tmp || return
	softroce faults 'drop any chance 1% seed 1' || return
	spawn vf2 timeout 1200 "${cmtime[@]}" -b vf2 || return
	server=$!
	# The two meet over TCP first.
	softroce_await 60 cmtime_listens || return
	if on vf1 timeout 1200 "${cmtime[@]}" -s vf2 && wait $server; then
		outcome=completes
	else
		outcome=fails
		kill $server 2>/dev/null && wait $server
	fi
	softroce hits
	# It connects them all twice, with QPs and without, by five MADs each.
	[ $outcome = fails ] || (($(logged 'wire +dropped') > connections * 2 * 5 * 8 / 1000))
}

cmtime_listens() {
	[ -n "$(on vf2 ss -Hlt)" ]
}

# ib_cm answers a repeated REQ with an MRA for as long as the program is stopped.
case_late_accept() {
	local server client

	serve peer rping -s -a peer -C 1 || return
	server=$!
	kill -STOP $server
	spawn vf1 timeout 200 rping -c -a peer -C 1 -V
	client=$!
	softroce_await 30 has_logged MRA || return
	sleep 70
	kill -CONT $server
	await_rping $client
	end_programs $server
}

NVMET=/sys/kernel/config/nvmet

# nvmet_set DIRECTORY NAME=VALUE...
nvmet_set() {
	local setting
	mkdir "$NVMET/$1" || return
	for setting in "${@:2}"; do
		printf %s "${setting#*=}" >"$NVMET/$1/${setting%%=*}" || return
	done
}

nvmet_export() {
	modprobe -a nvmet-rdma nvme-rdma || return
	[ -d $NVMET ] || mount -t configfs configfs /sys/kernel/config || return
	nvmet_set subsystems/disk attr_allow_any_host=1 &&
		nvmet_set subsystems/disk/namespaces/1 "device_path=$1" enable=1 &&
		nvmet_set ports/1 addr_trtype=rdma addr_adrfam=ipv4 addr_trsvcid=4420 \
			"addr_traddr=${SOFTROCE_HOSTS[vf1]}" &&
		ln -s $NVMET/subsystems/disk $NVMET/ports/1/subsystems/
}

nvmet_withdraw() {
	rm $NVMET/ports/1/subsystems/disk &&
		rmdir $NVMET/{ports/1,subsystems/disk/namespaces/1,subsystems/disk}
}

# Needs 'softroce up --flat', since NVMe works in the first namespace only.
case_nvme_without_rtu() {
	local options=transport=rdma,nqn=disk,trsvcid=4420 disk

	head -c 1M /dev/urandom >/tmp/disk && modprobe loop || return
	disk=$(losetup --find --show /tmp/disk) && nvmet_export "$disk" || return
	insmod "$MODULES/rxe_comm_est.ko" && softroce faults 'drop RTU' || return
	options+=,traddr=${SOFTROCE_HOSTS[vf1]},host_traddr=${SOFTROCE_HOSTS[peer]}
	echo "$options" >/dev/nvme-fabrics || return
	sleep 120
	cmp /dev/nvme0n1 /tmp/disk && has_logged 'RTU +wire +dropped' || return

	echo 1 >/sys/class/nvme/nvme0/delete_controller || return
	sleep 2
	if [ -z "$(rdma resource show cm_id state CONNECT,DISCONNECT)" ]; then
		outcome=disconnects
	else
		outcome='target is not told'
	fi
	nvmet_withdraw && rmmod rxe_comm_est && losetup --detach "$disk"
}

# The guest sends a REQ and then neither sends nor reads, while the peer repeats
# its REP. The peer gives up after 65.5 s.
case_stall_and_wake() {
	local server

	softroce faults 'drop REQ at tunnel from 1 skip 1' \
		'delay 64s REP at tunnel to 1 count 1' 'drop REP at tunnel to 1' || return
	serve peer rping -s -a peer -C 1 || return
	server=$!
	spawn vf1 timeout 100 rping -c -a peer -C 1 -V
	await_rping $!
	end_programs $server
	has_logged 'REP +tunnel +delayed'
}

# As above, but the guest never runs again. Its neighbour connects meanwhile.
case_stall_for_good() {
	local server client

	softroce faults 'drop any at tunnel from 1 skip 1' 'drop any at tunnel to 1' || return
	serve peer rping -s -a peer -C 1 || return
	server=$!
	spawn vf1 rping -c -a peer -C 1
	client=$!
	softroce_await 30 has_logged 'REP +tunnel +dropped' || return
	serve peer rping -s -a peer -p 7175 -C 1 || return
	spawn vf2 timeout 100 rping -c -a peer -p 7175 -C 1 -V
	await_rping $!
	outcome="neighbour $outcome"
	sleep 80
	end_programs $server $client
}

# The client's ib_cm sends a timeout REJ. A server that misses it accepts a
# connection from nobody.
case_killed_client() {
	local server

	serve vf1 rping -s -a vf1 -C 1 || return
	server=$!
	kill -STOP $server
	spawn peer rping -c -a vf1 -C 1
	softroce_await 30 has_logged MRA || return
	end_programs $!
	softroce_await 30 has_logged 'peer > vf1 +REJ' || return
	kill -CONT $server
	sleep 80
	end_programs $server
	if has_logged 'vf1 +> peer +REP'; then
		outcome='server is not told'
	else
		outcome='server is told'
	fi
}
