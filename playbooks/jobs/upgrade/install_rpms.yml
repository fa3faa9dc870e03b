---
# The packages' scripts would restart the service at once, before the last check. Offline, systemctl does nothing.
- name: Install the packages
  ansible.builtin.shell:
    cmd: rpm --upgrade --oldpackage --replacepkgs ./*.rpm
    chdir: "{{ noderoll_rpms }}"
  environment:
    SYSTEMD_OFFLINE: "1"
  changed_when: true
