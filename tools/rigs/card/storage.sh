# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# Storage over RDMA, for a guest on the ConnectX-3 model. Each target serves
# from memory.

STORE=/tmp/store
NVMET=/sys/kernel/config/nvmet
LIO=/sys/kernel/config/target
ISCSI_TARGET=iqn.2000-01.org.example:target

# configure DIRECTORY [NAME=VALUE...]: an item of configfs.
configure() {
	local setting
	mountpoint -q /sys/kernel/config || mount -t configfs configfs /sys/kernel/config || return
	mkdir -p "$1" || return
	for setting in "${@:2}"; do
		printf %s "${setting#*=}" >"$1/${setting%%=*}" || return
	done
}

# The root is an overlay, which has no block size and cannot be exported.
mount_store() {
	mountpoint -q $STORE || { mkdir -p $STORE && mount -t tmpfs tmpfs $STORE; }
}

# serve_nvme ADDRESS...: the file nvme in the store, 4 MiB of random bytes.
serve_nvme() {
	local address port=0
	mount_store && head -c 4M /dev/urandom >$STORE/nvme &&
		modprobe nvmet-rdma &&
		configure $NVMET/subsystems/disk attr_allow_any_host=1 &&
		configure $NVMET/subsystems/disk/namespaces/1 device_path=$STORE/nvme buffered_io=1 enable=1 || return
	for address; do
		configure $NVMET/ports/$((++port)) addr_trtype=rdma addr_adrfam=ipv4 addr_trsvcid=4420 "addr_traddr=$address" &&
			ln -s $NVMET/subsystems/disk $NVMET/ports/$port/subsystems/ || return
	done
}

# connect_nvme ADDRESS [,OPTION...]: the disk becomes /dev/nvme0n1.
connect_nvme() {
	modprobe nvme-rdma &&
		echo "transport=rdma,nqn=disk,trsvcid=4420,queue_size=16,traddr=$1${2:-}" >/dev/nvme-fabrics &&
		await test -b /dev/nvme0n1
}

disconnect_nvme() {
	echo 1 >/sys/class/nvme/nvme0/delete_controller
}

# serve_nfs: the store.
serve_nfs() {
	mkdir -p /var/lib/nfs/{v4recovery,rpc_pipefs} && touch /var/lib/nfs/etab &&
		mount_store &&
		modprobe -a nfsd rpcrdma &&
		mount -t nfsd nfsd /proc/fs/nfsd &&
		exportfs -o rw,no_root_squash,insecure,fsid=0 "*:$STORE" &&
		rpc.mountd -N 2 -N 3 &&
		rpc.nfsd -N 3 --rdma=20049 --grace-time 10 2
}

# mount_nfs ADDRESS: at /mnt.
mount_nfs() {
	modprobe -a nfsv4 rpcrdma && mount -t nfs -o vers=4.2,proto=rdma,port=20049 "$1:/" /mnt
}

# add_lun GROUP NAME: gives a group of SCSI ports the file NAME in the store, of 4 MiB.
add_lun() {
	local disk=$LIO/core/fileio_0/$2
	mount_store && modprobe target_core_file || return
	[ -d "$disk" ] || configure "$disk" "control=fd_dev_name=$STORE/$2,fd_dev_size=$((4 << 20))" enable=1 || return
	configure "$1/lun/lun_0" && ln -s "$disk" "$1/lun/lun_0/disk"
}

# serve_srp PORT ADDRESS: the file srp in the store. ib_srpt knows an initiator
# by the address that it connects to.
serve_srp() {
	local gid group
	gid=$(<"/sys/class/infiniband/mlx4_0/ports/$1/gids/0")
	group=$LIO/srpt/${gid#*:*:*:*:}/tpgt_1
	modprobe ib_srpt && add_lun "$group" srp &&
		configure "$group/acls/$2/lun_0" && ln -s "$group/lun/lun_0" "$group/acls/$2/lun_0/disk" &&
		configure $LIO/srpt/discovery_auth rdma_cm_port=5555 &&
		configure "$group" enable=1
}

srp_target_guid() {
	sed s/^0x// /sys/module/ib_srpt/parameters/srpt_service_guid
}

# connect_srp PORT ADDRESS TARGET_GUID: the disk becomes /dev/sda.
connect_srp() {
	modprobe -a ib_srp sd_mod &&
		echo "id_ext=$3,ioc_guid=$3,dest=$2:5555,queue_size=16" >"/sys/class/infiniband_srp/srp-mlx4_0-$1/add_target" &&
		await test -b /dev/sda
}

disconnect_srp() {
	echo 1 | tee /sys/class/srp_remote_ports/*/delete >/dev/null && await test ! -b /dev/sda
}

# serve_iser ADDRESS...: the file iser in the store.
serve_iser() {
	local address group=$LIO/iscsi/$ISCSI_TARGET/tpgt_1
	modprobe ib_isert && add_lun $group iser &&
		configure $group/attrib authentication=0 generate_node_acls=1 demo_mode_write_protect=0 || return
	for address; do
		configure "$group/np/$address:3260" iser=1 || return
	done
	configure $group enable=1
}

# connect_iser ADDRESS: the disk becomes /dev/sda. iscsid gets a session of its
# own, because it ends its whole process group when it is stopped.
connect_iser() {
	local node=(iscsiadm --mode node --targetname "$ISCSI_TARGET" --portal "$1" --interface iser)
	echo "InitiatorName=${ISCSI_TARGET%:*}:initiator" >/etc/iscsi/initiatorname.iscsi &&
		modprobe -a ib_iser sd_mod &&
		start iscsid busybox setsid iscsid --foreground &&
		await grep -q ISCSIADM /proc/net/unix &&
		"${node[@]}" --op new && "${node[@]}" --login &&
		await test -b /dev/sda
}

disconnect_iser() {
	iscsiadm --mode session --logout && await test ! -b /dev/sda && stop iscsid
}

# receive_rds ADDRESS: into the file rds in the store, until 'stop rds'.
receive_rds() {
	mount_store && rm -f $STORE/rds && modprobe rds_rdma &&
		start rds cm-probe rds-receive "$1:4000" $STORE/rds &&
		await test -e $STORE/rds
}

# send_rds FROM TO: 4 MiB of random bytes, until 'stop rds'. Prints their checksum.
send_rds() {
	head -c 4M /dev/urandom >/tmp/random && modprobe rds_rdma &&
		start rds cm-probe rds-send "$1:4000" "$2:4000" /tmp/random &&
		cksum </tmp/random
}

# has_stored NAME CHECKSUM
has_stored() {
	[ "$(stored "$1")" = "$2" ]
}

# stored NAME: the checksum of a file in the store.
stored() {
	cksum <"$STORE/$1"
}

# checksum FILE: of what the other end holds, not of a cached copy.
checksum() {
	dd if="$1" iflag=direct bs=256K status=none | cksum
}

# keep_reading FILE: a checksum of its first 256 KiB a second, in /tmp/reads.
keep_reading() {
	start reads sh -c "while sleep 1; do dd if=$1 iflag=direct bs=256K count=1 status=none | cksum; done"
}

# write_random FILE: 4 MiB. Prints their checksum.
write_random() {
	head -c 4M /dev/urandom >/tmp/random &&
		dd if=/tmp/random of="$1" oflag=direct bs=256K status=none &&
		cksum </tmp/random
}
